plait_layer(speculation USES scheduler sampling)
