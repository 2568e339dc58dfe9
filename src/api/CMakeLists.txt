plait_layer(api USES chat)
