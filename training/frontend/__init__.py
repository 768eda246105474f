"""Produces the weights of the audio front end, in `assets/frontend`."""
