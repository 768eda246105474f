"""The keyless travel persona: what a traveller has said about a trip, and the itinerary for it."""
