"""A microcontroller on a serial port."""
