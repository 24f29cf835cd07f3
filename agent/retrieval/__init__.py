"""An index of passages by word and by meaning, which memory and code search share."""
