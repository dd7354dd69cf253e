"""Threads, forks, signals and the clock. Nothing here knows what a timer is."""
