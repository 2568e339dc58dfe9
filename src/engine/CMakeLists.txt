if(NOT TARGET plait_backend OR NOT TARGET plait_scheduler)
  return()
endif()
plait_layer(engine USES base program backend formats models kv sampling text scheduler)
