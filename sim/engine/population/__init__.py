"""The devices as named arrays, and all that changes who is there and what they are like."""
