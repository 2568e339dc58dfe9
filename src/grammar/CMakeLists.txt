plait_layer(grammar USES text)
