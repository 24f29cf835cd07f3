"""What a model's files say about it: its dimensions, its sizes and its tokens."""
