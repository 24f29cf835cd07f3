"""What people and programs touch: settings, commands and the terminal."""
