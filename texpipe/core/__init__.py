"""Errors, arrays, settings, devices and progress: what every other package stands on."""
