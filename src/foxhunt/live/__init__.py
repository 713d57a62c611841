"""A saved model outside the backtest: streaming, ONNX and Gymnasium."""
