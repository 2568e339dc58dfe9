plait_layer(program USES base)
