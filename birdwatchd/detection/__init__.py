"""From audio to detections: triggers, fusion, bouts and the engine."""
