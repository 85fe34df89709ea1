"""Where upstream keeps the helpers of its ops, some of which its users reach into."""
