"""Put ComfyUI's VAEs under the guard."""
