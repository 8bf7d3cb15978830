AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: leasesvc behind a Lambda function URL. See docs/serverless.md.

Parameters:
  DatabaseSecret:
    Type: String
    Description: The name of a Secrets Manager secret whose text is the postgres:// URL
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets from which Postgres can be reached
  SecurityGroups:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: Security groups that Postgres admits
  MaxInstances:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Reserves this many, which a new AWS account cannot; 0 for no limit. Each serves one request at a time, and opens up to five connections
  SweepState:
    Type: String
    Default: ENABLED
    AllowedValues: [ENABLED, DISABLED]
    Description: The sweep sends alerts and prunes once a minute, which keeps the database awake
  PublicUrl:
    Type: String
    Default: ""
    Description: Where people reach the service, such as the Url output. Alerts then link to a job's page

Conditions:
  Reserves: !Not [!Equals [!Ref MaxInstances, "0"]]

Resources:
  Server:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/lambda.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [arm64]
      MemorySize: 256
      # Lambda allows about 10 s for starting, and then starts the instance again as part of the first request.
      Timeout: 90 # the longest wait, and the 25 s that a slow database may add
      ReservedConcurrentExecutions: !If [Reserves, !Ref MaxInstances, !Ref AWS::NoValue]
      Environment:
        Variables:
          LEASESVC_DATABASE: !Sub "{{resolve:secretsmanager:${DatabaseSecret}}}"
          LEASESVC_LOG_FORMAT: json
          LEASESVC_PUBLIC_URL: !Ref PublicUrl
      VpcConfig:
        SubnetIds: !Ref Subnets
        SecurityGroupIds: !Ref SecurityGroups
      FunctionUrlConfig:
        AuthType: NONE # leasesvc checks its own keys
        InvokeMode: BUFFERED
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            State: !Ref SweepState
            Input: '{"leasesvc": "sweep"}'

Outputs:
  Url:
    Description: The value for LEASESVC_URL
    Value: !GetAtt ServerUrl.FunctionUrl
