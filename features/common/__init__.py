"""What every other folder uses: errors, safe writing, checksums, progress and versions."""
