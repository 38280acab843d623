<?xml version="1.0" encoding="UTF-8"?>
<!-- "hadoop fs" will not start without this file. -->
<configuration/>
