"""Issue trackers. All build on `tracker.Tracker`, and those with GitHub's dialect on `bridge.Forge`."""
