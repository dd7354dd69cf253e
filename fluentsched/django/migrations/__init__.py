"""Django's record of the model that carries the permissions."""
