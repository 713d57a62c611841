"""What every layer uses: errors, settings, devices, threads, files, optional extras, text and chunks."""
