if(TARGET plait_backend)
  plait_layer(scheduler USES kv)
endif()
