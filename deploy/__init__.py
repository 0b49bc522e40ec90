"""Firmware, its emulator, systemd units and containers."""
