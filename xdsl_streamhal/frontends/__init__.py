"""Other formats to linalg on tensors, by IREE's importers in processes of their own."""
