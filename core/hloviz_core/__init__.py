"""The internals of hloviz. Any name here may change; programs import `hloviz`."""
