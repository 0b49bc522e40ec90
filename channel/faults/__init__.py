"""What can befall a packet, a module each."""
