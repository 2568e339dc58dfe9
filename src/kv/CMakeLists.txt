plait_layer(kv USES backend)
