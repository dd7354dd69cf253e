"""Claiming, running and settling what is due, under a lease."""
