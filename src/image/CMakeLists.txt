plait_layer(image USES base)
