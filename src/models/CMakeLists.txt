plait_layer(models USES formats image program)
