"""Programs that show TensorFerry at work. Run each as a module, from the checkout's root."""
