"""What jobs use: samples, how they are folded, and what they say."""
