"""Arrays and their element types, apart from any program: held, written, read, compared and made up."""
