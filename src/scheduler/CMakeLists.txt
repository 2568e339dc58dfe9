plait_layer(scheduler USES kv)
