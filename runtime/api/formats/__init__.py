"""The wire formats. Each turns a request's body into a model request, and the reply into a response."""
