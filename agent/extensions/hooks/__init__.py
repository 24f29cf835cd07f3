"""The user's hooks: their files, when they match, and running them."""
