"""Each module here reads one kind of device or limit from the system."""
