"""Put ComfyUI's samplers under the guards."""
