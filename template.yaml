AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Cordon runs AI agents inside a boundary that a security team can read. See docs/deploy.md.

Parameters:
  RetentionDays:
    Description: Days to keep a run, from its start, and the logs.
    Type: String
    Default: "90"
    AllowedValues: ["30", "90", "180", "365", "731", "1827", "3653"]
  BaseUrl:
    Description: Optional. The address in approval links, if you put a domain of your own before the API.
    Type: String
    Default: ""
    AllowedPattern: ^(https://[^/?#@\s]+)?$
  AlarmTopicArn:
    Description: Optional. An SNS topic that the alarms notify.
    Type: String
    Default: ""
  KmsKeyArn:
    Description: Optional. The ARN of your own KMS key (not an alias) for the table, the bucket and the secrets.
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/.+)?$
  SubnetIds:
    Description: Optional. Private subnets behind a NAT gateway, comma-separated, for a fixed source address.
    Type: String
    Default: ""
    AllowedPattern: ^(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?$
  SecurityGroupIds:
    Description: Needed with SubnetIds. Security groups, comma-separated.
    Type: String
    Default: ""
    AllowedPattern: ^(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?$
  UnsafeAllow:
    Description: Optional. Private addresses that tools and webhooks may reach, as IP:PORT or CIDR:PORT, comma-separated.
    Type: String
    Default: ""
  ModelAllow:
    Description: Optional. The same, for the model's endpoint only.
    Type: String
    Default: ""
  BrowserLayerArn:
    Description: Optional. A Lambda layer with Chromium at /opt/bin/chromium. Without one, agents cannot use the browser.
    Type: String
    Default: ""
  RequestsPerSecond:
    Description: The API's throttle, and its burst.
    Type: Number
    Default: 100
    MinValue: 1

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: Set SecurityGroupIds as well as SubnetIds.

Mappings:
  # A day more than the run that refers to them. CloudFormation cannot add.
  BlobLife:
    "30": {Days: 31}
    "90": {Days: 91}
    "180": {Days: 181}
    "365": {Days: 366}
    "731": {Days: 732}
    "1827": {Days: 1828}
    "3653": {Days: 3654}

Conditions:
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasBrowser: !Not [!Equals [!Ref BrowserLayerArn, ""]]
  InVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [x86_64] # or arm64: mk/aws.mk reads this line
    MemorySize: 1024
    Tracing: Active
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        CORDON_TABLE: !Ref Table
        CORDON_BUCKET: !Ref Bucket
        CORDON_SECRETS: !Sub cordon/${AWS::StackName}
        CORDON_RETENTION_DAYS: !Ref RetentionDays
        CORDON_UNSAFE_ALLOW: !Ref UnsafeAllow
        CORDON_MODEL_ALLOW: !Ref ModelAllow
        # The machines name the functions, so the functions cannot refer to the machines.
        CORDON_AGENT_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-agent
        CORDON_DELIVER_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-deliver

Resources:
  # Data. It outlives the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain # even from a failed first deploy, whose rollback would stop at a bucket that is not empty
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      OwnershipControls: {Rules: [{ObjectOwnership: BucketOwnerEnforced}]}
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - {BucketKeyEnabled: true, ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}}
            - {ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}
      LifecycleConfiguration:
        Rules: # agents/ and compiled/ are kept
          - {Status: Enabled, Prefix: values/, ExpirationInDays: !FindInMap [BlobLife, !Ref RetentionDays, Days]}
          - {Status: Enabled, Prefix: artifacts/, ExpirationInDays: !FindInMap [BlobLife, !Ref RetentionDays, Days]}
          - {Status: Enabled, Prefix: jobs/, ExpirationInDays: 14}
          - {Status: Enabled, Prefix: results/, ExpirationInDays: 14}
          - {Status: Enabled, Prefix: downloads/, ExpirationInDays: 1}
          - {Status: Enabled, Prefix: uploads/, ExpirationInDays: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - Sid: OnlyTheCompilerWritesNativeCode
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/compiled/*
            Condition: {ArnNotEquals: {aws:PrincipalArn: !GetAtt CompileRole.Arn}}

  SigningSeed:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The seed of the key that signs each run's evidence. Never change it.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true} # any edit here makes a new seed
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # The way in.

  AdminKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The first admin key of the Cordon API.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref RequestsPerSecond, ThrottlingBurstLimit: !Ref RequestsPerSecond}
      AccessLogSettings:
        DestinationArn: !GetAtt AccessLogs.Arn
        # No path: an approval link has its token there.
        Format: '{"request":"$context.requestId","time":"$context.requestTime","ip":"$context.identity.sourceIp","method":"$context.httpMethod","status":"$context.status","ms":"$context.responseLatency"}'

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/api
      Role: !GetAtt ApiRole.Arn
      Timeout: 29
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          CORDON_ADMIN_KEY_ARN: !Ref AdminKey
          CORDON_BASE_URL: !Ref BaseUrl
          CORDON_KMS_KEY: !Ref KmsKeyArn
          CORDON_BROWSER_FUNCTION: !If [HasBrowser, !GetAtt BrowserFunction.Arn, ""]
          CORDON_SCHEDULE_GROUP: !Ref Schedules
          CORDON_SCHEDULE_FUNCTION: !GetAtt ScheduleFunction.Arn
          CORDON_SCHEDULER_ROLE: !GetAtt SchedulerRole.Arn
      Events:
        Everything: {Type: HttpApi, Properties: {ApiId: !Ref Api}}

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue], !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [dynamodb:GetItem, dynamodb:Query], Resource: !GetAtt Table.Arn}
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [agents, tools/*, keys, key/*, uploads, start/*, run/*, runs/*, open]}}
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [keys, key/*, uploads]}}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: [!Sub "${Bucket.Arn}/agents/*", !Sub "${Bucket.Arn}/downloads/*", !Sub "${Bucket.Arn}/artifacts/*"]}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/uploads/*"}
              - {Effect: Allow, Action: [states:StartExecution, states:SendTaskSuccess], Resource: !Ref AgentMachine}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref AdminKey}
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue, secretsmanager:DescribeSecret, secretsmanager:CreateSecret, secretsmanager:PutSecretValue, secretsmanager:DeleteSecret, secretsmanager:RestoreSecret]
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/*
              - Effect: Allow
                Action: [scheduler:CreateSchedule, scheduler:DeleteSchedule]
                Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${Schedules}/*
              - {Effect: Allow, Action: iam:PassRole, Resource: !GetAtt SchedulerRole.Arn}
              # IAM cannot narrow these two. They give names, never values.
              - {Effect: Allow, Action: [secretsmanager:ListSecrets, scheduler:ListSchedules], Resource: "*"}

  Schedules:
    Type: AWS::Scheduler::ScheduleGroup
    Properties:
      Name: !Ref AWS::StackName

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: scheduler.amazonaws.com}, Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}}
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt ScheduleFunction.Arn}

  ScheduleFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/schedule
      Role: !GetAtt ScheduleRole.Arn
      Timeout: 60

  ScheduleRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [agents, start/*]}}
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [start/*, run/*, runs/*, open]}}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/agents/*"}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/*"}
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref AgentMachine}

  # The turn loop.

  AgentMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-agent
      DefinitionUri: statemachine/agent.asl.json
      DefinitionSubstitutions:
        ThinkFunction: !GetAtt ThinkFunction.Arn
        ApprovalFunction: !GetAtt ApprovalFunction.Arn
        RequestFunction: !GetAtt RequestFunction.Arn
        CodeFunction: !GetAtt CodeFunction.Arn
        FinishFunction: !GetAtt FinishFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt ThinkFunction.Arn, !GetAtt ApprovalFunction.Arn, !GetAtt RequestFunction.Arn, !GetAtt CodeFunction.Arn, !GetAtt FinishFunction.Arn]

  ThinkFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/think
      Role: !GetAtt ThinkRole.Arn
      Timeout: 900
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]

  ThinkRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue], !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/artifacts/*"}
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/jobs/*"} # only for executions of the first release's definition
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/*"}
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref DeliverMachine}
              - Effect: Allow
                Action: bedrock:InvokeModel
                Resource: # a model in any region, through the account's inference profiles and projects
                  - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
                  - !Sub arn:${AWS::Partition}:bedrock:*:${AWS::AccountId}:*

  ApprovalFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/approval
      Role: !GetAtt ApprovalRole.Arn
      Timeout: 30

  ApprovalRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: states:SendTaskSuccess, Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-agent"}
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref DeliverMachine} # to tell people of a program's batch

  RequestFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/request
      Role: !GetAtt RequestRole.Arn
      Timeout: 900 # it claims only a call that fits, so this must pass a tool's longest timeout
      EphemeralStorage: {Size: 4352} # where bodies wait for memory: a reply's 128 reads of 32 MB
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          CORDON_BROWSER_FUNCTION: !If [HasBrowser, !GetAtt BrowserFunction.Arn, ""]

  RequestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue], !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [s3:GetObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/results/*"}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/artifacts/*"}
              - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: !Sub "${Bucket.Arn}/jobs/*"}
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn} # or S3 would not admit that a result is missing
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/*"}
              - !If [HasBrowser, {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt BrowserFunction.Arn}, !Ref AWS::NoValue]

  FinishFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/finish
      Role: !GetAtt FinishRole.Arn
      Timeout: 240
      Environment:
        Variables:
          CORDON_SIGNING_SEED_ARN: !Ref SigningSeed
      Events:
        Sweep:
          Type: Schedule
          Properties: {Schedule: rate(5 minutes), Input: '{"task": "sweep"}'}
        EndedOutsideOurCode:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail: {stateMachineArn: [!Ref AgentMachine], status: [ABORTED, FAILED, TIMED_OUT]}
            InputTransformer:
              InputPathsMap: {run: $.detail.name}
              InputTemplate: '{"task": "sweep", "run": "<run>"}'

  FinishRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [open]}}
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
                Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [stack]}}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Ref SigningSeed}
              - {Effect: Allow, Action: [states:StartExecution, states:SendTaskSuccess], Resource: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-agent"}
              - {Effect: Allow, Action: states:StartExecution, Resource: !Ref DeliverMachine}
              - Effect: Allow
                Action: states:DescribeExecution
                Resource:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-agent:*
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-deliver:*

  # The two functions that run what a model wrote. An escape finds little here.

  CodeFunction:
    Type: AWS::Serverless::Function
    DependsOn: CompiledGuests # so that a new release finds its own compiled code
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/code
      Role: !GetAtt CodeRole.Arn
      MemorySize: 2048
      Timeout: 120
      Tracing: PassThrough
      LoggingConfig: {LogGroup: !Ref UntrustedLogs}

  CodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref UntrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:GetObject, Resource: [!Sub "${Bucket.Arn}/jobs/*", !Sub "${Bucket.Arn}/artifacts/*", !Sub "${Bucket.Arn}/compiled/*"]}
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/results/*"}
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/guest/*"}

  BrowserFunction:
    Type: AWS::Serverless::Function
    Condition: HasBrowser
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/browser
      Role: !GetAtt BrowserRole.Arn
      MemorySize: 2048
      Timeout: 610 # a tool's longest timeout
      Tracing: PassThrough
      LoggingConfig: {LogGroup: !Ref UntrustedLogs}
      Layers: [!Ref BrowserLayerArn]
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]
      Environment:
        Variables:
          CORDON_CHROMIUM: /opt/bin/chromium

  BrowserRole:
    Type: AWS::IAM::Role
    Condition: HasBrowser
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref UntrustedLogsPolicy, !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]]

  # The interpreters are compiled for Lambda's own processors at each deploy, by
  # a function that runs no guest code.

  CompiledGuests:
    Type: AWS::CloudFormation::CustomResource
    Properties:
      ServiceToken: !GetAtt CompileFunction.Arn
      ServiceTimeout: 900
      Build: !Ref CompileFunction.Version
      # It checks these too, so that a slip fails the deploy instead of every run.
      UnsafeAllow: !Ref UnsafeAllow
      ModelAllow: !Ref ModelAllow

  CompileFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/compile
      Role: !GetAtt CompileRole.Arn
      MemorySize: 3008
      Timeout: 300
      AutoPublishAlias: live

  CompileRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/compiled/*"}

  # Webhooks and notifications.

  DeliverMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-deliver
      DefinitionUri: statemachine/deliver.asl.json
      DefinitionSubstitutions:
        DeliverFunction: !GetAtt DeliverFunction.Arn
      Tracing: {Enabled: true}
      Policies:
        - Version: "2012-10-17"
          Statement:
            - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt DeliverFunction.Arn}

  DeliverFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      CodeUri: functions/deliver
      Role: !GetAtt DeliverRole.Arn
      Timeout: 60
      VpcConfig: !If [InVpc, {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}, !Ref AWS::NoValue]

  DeliverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]}
      ManagedPolicyArns: [!Ref RunsPolicy, !Ref TrustedLogsPolicy, !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue], !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:cordon/${AWS::StackName}/*"}

  # Rights that several roles share.

  # What reading and changing a run takes: its items, the lists that it is on,
  # and its large values. Agents and API keys are out of its reach.
  RunsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [run/*]}}
          # IAM may judge a transaction's keys together, so one statement has them all.
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [run/*, runs/*, open, approvals]}}
          - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: !Sub "${Bucket.Arn}/values/*"}

  TrustedLogsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}
          - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}

  UntrustedLogsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt UntrustedLogs.Arn}

  KeyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService: [!Sub "dynamodb.${AWS::Region}.amazonaws.com", !Sub "s3.${AWS::Region}.amazonaws.com", !Sub "secretsmanager.${AWS::Region}.amazonaws.com"]

  VpcPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: LambdaAttachesTheFunction
            Effect: Allow
            Action: [ec2:CreateNetworkInterface, ec2:DeleteNetworkInterface, ec2:DescribeNetworkInterfaces, ec2:DescribeSubnets, ec2:AssignPrivateIpAddresses, ec2:UnassignPrivateIpAddresses]
            Resource: "*"
          - Sid: ButItsCodeMayNot
            Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition: {"Null": {lambda:SourceFunctionArn: "false"}}

  # Logs, metrics and alarms. Nothing in UntrustedLogs feeds a metric.

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref RetentionDays}

  UntrustedLogs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref RetentionDays}

  AccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      # Under another prefix, it would need room in the account's one small policy for log delivery.
      LogGroupName: !Sub /aws/vendedlogs/${AWS::StackName}-api
      RetentionInDays: !Ref RetentionDays

  FailedRunsMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ $.msg = "run ended" && $.status = "failed" }'
      MetricTransformations: [{MetricNamespace: !Sub "Cordon/${AWS::StackName}", MetricName: FailedRuns, MetricValue: "1"}]

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run failed. Its record has the cause.
      Namespace: !Sub Cordon/${AWS::StackName}
      MetricName: FailedRuns
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  UnknownWritesMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ $.msg = "call ended" && $.effect = "write" && $.status = "unknown" }'
      MetricTransformations: [{MetricNamespace: !Sub "Cordon/${AWS::StackName}", MetricName: UnknownWrites, MetricValue: "1"}]

  UnknownWritesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A write may or may not have happened. Check the system that it was sent to.
      Namespace: !Sub Cordon/${AWS::StackName}
      MetricName: UnknownWrites
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  UndeliveredWebhooksMetric:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: '{ $.msg = "delivery ended" && $.status = "failed" }'
      MetricTransformations: [{MetricNamespace: !Sub "Cordon/${AWS::StackName}", MetricName: UndeliveredWebhooks, MetricValue: "1"}]

  UndeliveredWebhooksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A webhook or a notification was given up.
      Namespace: !Sub Cordon/${AWS::StackName}
      MetricName: UndeliveredWebhooks
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  MissedFiringsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A schedule fired and no run could be started. The log has the cause.
      Namespace: AWS/Lambda
      MetricName: AsyncEventsDropped
      Dimensions: [{Name: FunctionName, Value: !Ref ScheduleFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  FailedSweepsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweep for hanging runs keeps failing or timing out. The log has the cause.
      Namespace: AWS/Lambda
      MetricName: AsyncEventsDropped
      Dimensions: [{Name: FunctionName, Value: !Ref FinishFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

Outputs:
  ApiUrl:
    Description: Set CORDON_URL to this.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  AdminKeyCommand:
    Description: Set CORDON_API_KEY to what this prints.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${AdminKey} --query SecretString --output text
  LogGroup:
    Description: The functions' log. Filter it by a run's id.
    Value: !Ref Logs
  TableName:
    Description: Kept when the stack is deleted.
    Value: !Ref Table
  BucketName:
    Description: Kept when the stack is deleted.
    Value: !Ref Bucket
