"""Recording the state of the workspace's files, in a store of inhouse's own."""
