"""inhouse serve as a service of the system."""
