"""Reading and splicing source code by its indentation, in any language."""
