"""Facts about tensor ops that region fusion and its code generation share."""
