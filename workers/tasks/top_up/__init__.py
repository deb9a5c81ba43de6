"""Submit jobs into the room under the cap."""
