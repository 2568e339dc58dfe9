plait_layer(models USES formats program)
