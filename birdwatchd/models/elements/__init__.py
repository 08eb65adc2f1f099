"""The element DNN-HMM, which scores segments."""
