"""The programs that continue tokens, behind one protocol, and their processes."""
