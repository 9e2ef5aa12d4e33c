from hloviz_core.read.jaxlib_bridge import XlaProcess as XlaProcess  # OLD NAME
