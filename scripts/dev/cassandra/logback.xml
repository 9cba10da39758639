<configuration>
  <appender name="stdout" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date{HH:mm:ss.SSS} %level %logger{0}: %msg%n</pattern></encoder>
  </appender>
  <!-- A bulk load would fill the log with batch size warnings. -->
  <logger name="org.apache.cassandra.cql3.statements.BatchStatement" level="ERROR"/>
  <root level="INFO"><appender-ref ref="stdout"/></root>
</configuration>
