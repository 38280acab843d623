"""Every feature, through every interface, on inputs that nothing was tuned on."""
