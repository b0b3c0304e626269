"""Writing captions with a trained model: the searches, the loaded model, and its folder."""
