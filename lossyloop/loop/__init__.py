"""What joins the plant, the channel and the controller into a loop, in one process or three."""
