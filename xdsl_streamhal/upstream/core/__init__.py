"""What has to hold in any parser, printer and pass, lest IREE's IR be refused or changed. Also symbol look-up."""
